"""What a job measured, as figures, charts, effects and exports."""

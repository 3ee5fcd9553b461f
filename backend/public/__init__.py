"""What anyone may browse: rankings, comparisons and studies, all drawn from stored results."""

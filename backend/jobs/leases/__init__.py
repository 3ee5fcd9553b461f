"""A worker's hold on a job or an errand: taking it, writing under it, and letting it go."""

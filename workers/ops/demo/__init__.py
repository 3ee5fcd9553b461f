"""`tunnelbench demo`: a regression, from the first build to its fix, on the virtual router."""

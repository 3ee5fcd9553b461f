"""How traffic is made and observed, and how trials become a result."""

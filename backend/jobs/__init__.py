"""What runs where and when: plans, the queue and the leases."""

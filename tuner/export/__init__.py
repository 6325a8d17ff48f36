"""`tuner generate` and `balancer`: the plan as files for someone else to install."""

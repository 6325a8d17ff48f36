"""`tuner capacity`: headroom, and machines to rent, from the cost of a request."""

"""`tuner fleet` and `bundle`: advice and changes on many hosts."""

"""The numerical core of Brothwatch: arrays in, arrays out."""

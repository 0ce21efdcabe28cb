"""Steps that run on other machines, through Temporal."""

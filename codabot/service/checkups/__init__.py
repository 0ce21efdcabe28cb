"""The doctor's look at the parts that every install has."""

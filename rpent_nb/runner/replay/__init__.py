"""Play the replies of a saved run again, with no provider."""

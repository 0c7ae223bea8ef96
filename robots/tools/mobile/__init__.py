"""The tools of an arm on a mobile base, with the names and arguments of RPent's for RoboCasa."""

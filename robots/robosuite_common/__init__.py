"""What LIBERO and robosuite share, since LIBERO is built on robosuite."""

"""What all widgets are built from: assets, standard widgets and background workers."""

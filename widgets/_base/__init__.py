"""What all widgets are built from: assets, stock widgets and background workers."""

"""The compiled control step: operational-space control and MuJoCo's integrator."""

"""What it takes to drive an agent that has a process and a loop of its own."""

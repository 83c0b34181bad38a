"""Views of the simulator for RL code, and recording in other people's environments."""

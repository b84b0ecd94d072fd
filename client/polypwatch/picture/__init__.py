"""Find the endoscope's picture on a screen, and keep the rest of the screen in the room."""

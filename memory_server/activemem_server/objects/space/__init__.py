"""Questions of space: what is near, what is nearest, and what a camera should see."""

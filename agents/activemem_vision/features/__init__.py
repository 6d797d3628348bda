"""What is measured in a picture: colours, keypoints and the networks' outputs."""

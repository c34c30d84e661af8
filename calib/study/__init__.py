"""Ask and tell, the loop, confirmation, and `Result` as the face of a record."""

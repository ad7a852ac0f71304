"""What the analyst teaches: labels, mutes, categories and watches."""

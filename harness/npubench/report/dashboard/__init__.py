"""The dashboard: one HTML file. Python works out every figure, and the page's scripts draw them."""

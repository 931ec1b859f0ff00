"""The rules of `migrate`: what worked on the libraries of 2019, and now fails or gives other numbers."""

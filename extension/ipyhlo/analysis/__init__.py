"""Answers to the questions that people bring, worked out from a compilation."""

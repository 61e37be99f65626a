"""Datasets as lists of video records, and feature files."""

"""Banister inside other libraries' generation loops. Each host has a folder.

A back end lets Banister drive a network; an integration lets the host drive Banister.
"""

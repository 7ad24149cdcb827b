"""A Shape-Based Approach for Salient Object Detection Using Deep Learning.

Equations and sections are numbered as in that paper (Kim and Pavlovic, ECCV 2016).
A box is (x0, y0, x1, y1), half-open.
"""

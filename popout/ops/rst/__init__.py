"""Saliency Pattern Detection by Ranking Structured Trees (Zhu, Ling, Wu, Deng, Liu, ICCV 2017).

Equations and sections are numbered as in that paper.
"""

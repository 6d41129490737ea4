"""Classifiers of one table: any with scikit-learn's interface, and three that save plain arrays.

scikit-learn, SciPy and skops are imported where they are used, so that checking a study is quick.
"""

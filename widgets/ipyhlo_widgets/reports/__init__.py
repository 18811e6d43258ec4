"""The explorer as one HTML file that needs no kernel.

Every question is answered in advance, and the answers are packed into the page. Start at `report.py`.
"""

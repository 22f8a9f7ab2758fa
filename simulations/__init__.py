"""Seeded scripts that measure streameval. Run one as `python -m simulations.FOLDER.NAME`.

speed        time and memory, beside a peer where there is one
accuracy     how often alarms, the verdict, the nowcast and explanations are right
durability   what kills and damage leave of a service's state
studies      questions about evaluating classifiers, answered with streameval
shared       the streams, the timing and the tables that those scripts have in common
"""

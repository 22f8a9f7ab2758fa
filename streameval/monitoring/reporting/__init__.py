"""How a Report is built, once, from what a monitor's engine holds.

assembly   puts it together: the results, then the notes on them, and the health last
context    what the caller knows besides, such as a stalled feed
terms      what is to be judged, by the monitor's settings
verdict    the alarms, the incidents, the reference and the present level
notes      what a reader must know to trust the figures
health     the findings, and the status that they come to
timeline   the periods of a span that a page asks for
"""

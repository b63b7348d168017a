"""Alarms after ISA-18.2.

`conditions` turns findings into the start and end of an excursion, `lifecycle` keeps one alarm for
each excursion, and the other modules say what is abnormal.
"""

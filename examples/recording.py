"""Track, mark and report the polyps of a video: python recording.py HOST:PORT VIDEO STEM"""

import sys

import cv2

from polypwatch import Client, Recording
from polypwatch_app.reports import Procedure, draw_markers, write_report

server, path, stem = sys.argv[1:]
video = cv2.VideoCapture(path)
procedure = Procedure(path)
with Client(server) as client:
    recording = Recording(client)
    while video.grab():
        _, frame = video.retrieve()
        outcome = recording.analyze(frame, video.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        procedure.add_outcome(outcome)
        draw_markers(frame, outcome.tracks)  # now show the frame, or save it
print(write_report(procedure.record(), stem))

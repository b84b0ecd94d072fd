"""Analyse one picture with nothing of PolypWatch: python plain_tritonclient.py HOST:PORT IMAGE"""

import sys
from pathlib import Path

import numpy as np
import tritonclient.grpc as triton

server, path = sys.argv[1:]
image = triton.InferInput("IMAGE", [1, 1], "BYTES")
image.set_data_from_numpy(np.array([[Path(path).read_bytes()]], dtype=object))
with triton.InferenceServerClient(server) as client:
    response = client.infer("polyp_pipeline", [image], client_timeout=60)

# Each output has a row for each image of the request, and we sent one.
names = "STATUS", "COUNT", "BOXES", "SCORES", "PROBABILITIES", "ACCEPTED", "CLASSES"
answer = {name: response.as_numpy(name)[0] for name in names}
print(answer["STATUS"][0].decode())
for polyp in range(answer["COUNT"][0]):
    likeliest = answer["CLASSES"][answer["PROBABILITIES"][polyp].argmax()].decode()
    label = likeliest if answer["ACCEPTED"][polyp] else "no diagnosis"
    box = " ".join(f"{value:.0f}" for value in answer["BOXES"][polyp])
    print(box, f"{answer['SCORES'][polyp]:.2f}", label)

#!/bin/sh
# Analyse one picture over HTTP, and print the answer as JSON: sh curl.sh HOST:PORT IMAGE
#
# In Triton's binary extension, the body is a JSON header and then the tensor's bytes.
# An element of a BYTES tensor is its length, in four bytes with the lowest first, and its content.
set -eu
server=$1
image=$2

size=$(wc -c < "$image")
header='{"inputs": [{"name": "IMAGE", "datatype": "BYTES", "shape": [1, 1],
  "parameters": {"binary_data_size": '$((4 + size))'}}]}'

{
  printf '%s' "$header"
  for bits in 0 8 16 24; do
    printf '%b' "\\0$(printf '%o' $((size >> bits & 255)))"
  done
  cat < "$image"
} | curl --silent --show-error --fail-with-body --noproxy '*' \
  --header 'Content-Type: application/octet-stream' \
  --header "Inference-Header-Content-Length: ${#header}" \
  --data-binary @- "http://$server/v2/models/polyp_pipeline/infer"

apiVersion: v2
name: polypwatch
description: PolypWatch on several GPUs, behind a balancer that works per request
version: 0.2.0
appVersion: 0.2.0

apiVersion: 1
providers:
  - {name: PolypWatch, type: file, options: {path: /dashboards}}

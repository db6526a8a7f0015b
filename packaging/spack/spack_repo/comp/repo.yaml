repo:
  namespace: comp
  api: v2.0

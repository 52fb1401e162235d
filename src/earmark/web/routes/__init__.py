"""The JSON API, with one module for each resource.

Operation ids, schema class names and field names are public, through /openapi.json.
"""

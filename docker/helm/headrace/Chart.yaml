apiVersion: v2
name: headrace
description: One Headrace pipeline, as a model server and a nightly run.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"

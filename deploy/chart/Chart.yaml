apiVersion: v2
name: inferry
description: A compile service, with front ends and a fleet of workers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

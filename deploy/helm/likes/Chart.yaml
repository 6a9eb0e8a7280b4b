apiVersion: v2
name: likes
description: The like service's like-api and counter-consumer, for your own Redis, RabbitMQ and Postgres
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"

"""Pretrained networks: their weights, their devices, MobileNet and SAM."""

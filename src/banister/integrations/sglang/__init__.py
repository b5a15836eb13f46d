"""The plug-in for SGLang, which `--grammar-backend banister` turns on."""

NAME = "banister"

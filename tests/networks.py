"""`python -m tests.networks` downloads and converts the networks, so that no test spends its patience on that."""

from activemem_vision.features.networks import embedding, meanings, proposals

if __name__ == "__main__":
    embedding.CHECKPOINT.load()
    for module in (proposals, meanings):
        module.CHECKPOINT.load()
        module.TEXT_CHECKPOINT.load()

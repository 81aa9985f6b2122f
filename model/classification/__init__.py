"""Classification: a head on the encoder, trained on labelled tracks."""

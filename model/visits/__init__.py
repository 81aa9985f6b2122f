"""BERT4Traj: fills the hidden visits of a person's day."""

"""The study of Narasimhan, Vaish and Agarwal (2014, section 6), rerun with Cutline."""

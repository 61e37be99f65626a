# "EADN: An Efficient Deep Learning Model for Anomaly Detection in Videos", as docs/recipes.md
# reads it. The paper gives no training settings; ours are the defaults of its class.
family: eadn

package process

func attributes() string { return "" }

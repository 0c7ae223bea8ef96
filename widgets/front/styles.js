// This widget only carries style sheets.
export default { render() {} };
